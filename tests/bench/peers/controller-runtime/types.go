package main

import (
	"maps"
	"slices"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
)

var groupVersion = schema.GroupVersion{Group: "examples.offshoot.dev", Version: "v1"}

type WebAppSpec struct {
	Image    string            `json:"image"`
	Replicas *int32            `json:"replicas,omitempty"`
	Port     int32             `json:"port,omitempty"`
	Config   map[string]string `json:"config,omitempty"`
}

type WebAppStatus struct {
	ObservedGeneration int64              `json:"observedGeneration,omitempty"`
	ReadyReplicas      int32              `json:"readyReplicas"`
	Conditions         []metav1.Condition `json:"conditions,omitempty"`
}

type WebApp struct {
	metav1.TypeMeta   `json:",inline"`
	metav1.ObjectMeta `json:"metadata"`
	Spec              WebAppSpec   `json:"spec"`
	Status            WebAppStatus `json:"status"`
}

type WebAppList struct {
	metav1.TypeMeta `json:",inline"`
	metav1.ListMeta `json:"metadata"`
	Items           []WebApp `json:"items"`
}

func (app *WebApp) clone() WebApp {
	out := *app
	app.ObjectMeta.DeepCopyInto(&out.ObjectMeta)
	if app.Spec.Replicas != nil {
		replicas := *app.Spec.Replicas
		out.Spec.Replicas = &replicas
	}
	out.Spec.Config = maps.Clone(app.Spec.Config)
	out.Status.Conditions = slices.Clone(app.Status.Conditions)
	return out
}

func (app *WebApp) DeepCopyObject() runtime.Object {
	out := app.clone()
	return &out
}

func (list *WebAppList) DeepCopyObject() runtime.Object {
	out := &WebAppList{TypeMeta: list.TypeMeta, Items: make([]WebApp, len(list.Items))}
	list.ListMeta.DeepCopyInto(&out.ListMeta)
	for index := range list.Items {
		out.Items[index] = list.Items[index].clone()
	}
	return out
}
